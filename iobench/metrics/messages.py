"""What the measuring process tells the server of metrics."""

from iobench.listener import Activity, ActivityEnded, Message, Sample


class Opened(Message):
    command: str  # its name alone
    label: str
    hosts: list[str]  # by rank. It is empty until the nodes have been reached


class RunEnded(Message):
    status: str


ToServer = Opened | RunEnded | Activity | ActivityEnded | Sample
