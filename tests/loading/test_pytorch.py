"""PyTorch tensors in host memory, and the manual's Dataset. PyTorch is slow to import and starts
threads, so it stays out of this process."""

import importlib.util
import re

import numpy as np
from support import needs
from support.loading import output_of, start_program
from support.native import ROOT

CHECKS = """
import sys

path, endpoint = sys.argv[1:]
data = open(path, "rb").read()

for dtype in torch.uint8, torch.float32, torch.bfloat16, torch.float8_e4m3fn:
    whole = torch.zeros(len(data) + 16, dtype=torch.uint8)
    assert iobench.read_into(whole[8:-8].view(dtype).view(10, -1), path) == len(data)
    assert whole.numpy().tobytes() == bytes(8) + data + bytes(8)

size = len(data)
for tensor, cause in [
    (torch.zeros(size, requires_grad=True), "requires gradients"),
    (torch.zeros(size, 2).T, "not contiguous"),
    (torch.zeros(1).expand(size), "not contiguous"),
    (torch.zeros(size // 2 - 1, dtype=torch.bfloat16), f"the array only {size - 2:,}"),
    (torch.zeros(size, device="meta"), "does not offer its memory"),
    (torch.zeros(size).to_sparse(), "does not offer its memory"),
]:
    try:
        iobench.read_into(tensor, path)
    except iobench.IobenchError as error:
        assert cause in error.cause and path in error.cause, error
    else:
        raise AssertionError(cause)

for source in path, "s3://bucket/tokens":
    dataset = Tokens(source, 50, 100, endpoint=endpoint)
    assert dataset[3].tolist() == list(range(300, 400))  # the workers inherit a Reader in use
    loader = torch.utils.data.DataLoader(dataset, batch_size=8, num_workers=2, timeout=30)
    print(torch.cat(list(loader)).flatten().tolist() == list(range(5000)))
"""


def test_tensors_are_filled_and_the_manuals_dataset_feeds_a_dataloader(target, s3):
    needs.require(importlib.util.find_spec("torch"), needs.PYTORCH)
    blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/loading.md").read_text())
    (dataset,) = [block for block in blocks if "class Tokens" in block]
    s3.objects["tokens"] = np.arange(5000, dtype="i4").tobytes()
    (target / "tokens").write_bytes(s3.objects["tokens"])
    child = start_program(dataset + CHECKS, target / "tokens", s3.endpoint)
    assert output_of(child) == "True\nTrue\n"
