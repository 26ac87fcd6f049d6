"""Lists the regular files under a folder."""

import os
import stat

from iobench.engine.plan import Listing
from iobench.errors import explained, printable


def list_tree(root: str, limit: int | None) -> tuple[Listing, int]:
    """Files in name order, and a count of the links, special files and mounts passed over."""
    listing, skipped = Listing(), 0
    root_bytes, device = os.fsencode(root), os.stat(root).st_dev
    folders = [b""]
    while folders and len(listing.sizes) != limit:
        folder = folders.pop()
        path, subfolders = os.path.join(root_bytes, folder), []
        with explained(f"list {printable(path)}"):
            for name in sorted(os.listdir(path)):
                if len(listing.sizes) == limit:
                    break
                try:
                    status = os.lstat(os.path.join(path, name))
                except FileNotFoundError:
                    continue
                if stat.S_ISREG(status.st_mode):
                    listing.add(folder + name, status.st_size)
                elif stat.S_ISDIR(status.st_mode) and status.st_dev == device:
                    subfolders.append(folder + name + b"/")
                else:
                    skipped += 1
        folders += reversed(subfolders)
    return listing, skipped
