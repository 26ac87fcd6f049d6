"""read_into, read_many and empty on a GPU. Each test is one program, as starting CUDA is slow."""

import importlib.util
import os

import pytest
from support import needs
from support.loading import MIB, data_of, output_of, start_program

# It is run as: program PATH ENDPOINT. The object s3://bucket/data has the same bytes as the file.
PRELUDE = """
import ctypes, sys, warnings
import cupy, numpy
import iobench
from iobench.memory import cuda

warnings.filterwarnings("error", "iobench")
path, endpoint = sys.argv[1:]
data, sources = open(path, "rb").read(), [path, "s3://bucket/data"]
reader = iobench.Reader(endpoint=endpoint, concurrency=8)

def current_context():
    return cuda.query("cuCtxGetCurrent", ctypes.c_void_p)

def refusal(array, source=path):
    try:
        reader.read_into(array, source)
    except iobench.IobenchError as error:
        return error.cause
    raise AssertionError("it was not refused")

def sevens(size, device="cuda:0"):
    array = iobench.empty(size, device)
    with cuda.context_of(int(device[5:])):
        array.set(numpy.full(size, 7, "uint8"))
    return array

def bytes_of(array, gpu=0):
    with cuda.context_of(gpu):
        return array.get().tobytes()
"""


@pytest.fixture
def run(target, s3):
    s3.objects["data"] = data_of(9 * MIB + 1000)
    (target / "data").write_bytes(s3.objects["data"])

    def run(text, path=target / "data"):
        return output_of(start_program(PRELUDE + text, path, s3.endpoint), seconds=120)

    return run


RANGES = """
from concurrent.futures import ThreadPoolExecutor

assert iobench.empty(1, "cuda").data.ptr % 65536 == 0
spans = [(0, None), (0, 0), (1, 1), (4095, 110_000), (4097, 5 << 20), (len(data) - 9, None)]

def check(source):
    wanted = [data[offset:][:size] for offset, size in spans]
    wholes = [sevens(len(each) + 20) for each in wanted]
    with cuda.context_of(0):
        reads = [(whole[3:], source, *span) for whole, span in zip(wholes, spans)]
    before = current_context()
    assert reader.read_many(reads) == list(map(len, wanted))
    assert current_context() == before
    for whole, each in zip(wholes, wanted):
        assert bytes_of(whole) == b"\\7" * 3 + each + b"\\7" * 17, (source, len(each))

for source in sources:
    check(source)
    small = sevens(len(data) - 1)
    assert f"the array only {len(data) - 1:,}" in refusal(small, source)
    assert bytes_of(small) == b"\\7" * (len(data) - 1)
    assert source + "-gone" in refusal(small, source + "-gone")
with ThreadPoolExecutor(2) as pool:
    list(pool.map(check, sources * 2))

on_gpu, on_host = sevens(100), bytearray(100)
assert reader.read_many([(on_gpu, path, 0, 100), (on_host, path, 0, 100)]) == [100, 100]
assert bytes_of(on_gpu) == on_host == data[:100]
assert iobench.read_into(on_gpu, path, 100, 100) == 100 and bytes_of(on_gpu) == data[100:200]
print("done")
"""


def test_ranges_arrive_on_a_gpu_and_nothing_around_them(gpu, run):
    assert run(RANGES) == "done\n"


def test_a_file_without_direct_io_reaches_another_gpu_and_no_context_is_made_on_the_first(
    stand_in, run, mount, s3
):
    stand_in("gpus=2 foreign_gpu=0")
    (path := mount("ramfs") / "data").write_bytes(s3.objects["data"])
    text = """
array = sevens(len(data), "cuda:1")
print(reader.read_into(array, path) == len(data), bytes_of(array, 1) == data, current_context())
"""
    assert run(text, path) == "True True None\n"


def test_dlpack_and_pinned_arrays_wait_for_their_gpus(stand_in, run):
    stand_in("gpus=2")
    text = """
from iobench.memory import dlpack

# The stand-in has no notion of the work or the state of a whole context.
waited, call = [], cuda.call
def call_or_note(function, *arguments, **more):
    if function == "cuCtxSynchronize":
        waited.append(current_context() - 1)
    elif function == "cuDevicePrimaryCtxGetState":
        arguments[2]._obj.value = arguments[0] == 1
    else:
        call(function, *arguments, **more)
cuda.call = call_or_note

class Offering:
    def __init__(self, address, size, device):
        self.view = numpy.frombuffer((ctypes.c_char * size).from_address(address), "u2")
        self.__dlpack_device__ = lambda: device

    @property
    def __cuda_array_interface__(self):
        raise KeyError("as PyTorch does for float8")

    def __dlpack__(self, stream, **options):
        return self.view.__dlpack__(**options)

on_gpu, pinned = sevens(100, "cuda:1"), numpy.zeros(100, "u1")
arrays = [Offering(on_gpu.data.ptr, 100, (dlpack.CUDA, 1))] * 3
print(reader.read_many([(array, path, 0, 100) for array in arrays]), waited)
reader.read_into(Offering(pinned.ctypes.data, 100, (dlpack.CUDA_PINNED, 0)), path, 0, 100)
print(bytes_of(on_gpu, 1) == pinned.tobytes() == data[:100], waited)
"""
    assert run(text) == "[100, 100, 100] [1]\nTrue [1, 1]\n"


@pytest.mark.parametrize(
    ("switches", "cause"),
    [
        ("fault_at=2", "data to cuda:0: CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("cuStreamCreate=2", "cannot set up copies to cuda:0"),
        ("cuMemHostRegister_v2=2", "cannot pin memory for cuda:0"),
    ],
    ids=["fault", "no-stream", "no-pinning"],
)
def test_trouble_on_the_gpu_is_reported(stand_in, run, switches, cause):
    stand_in(switches)
    text = """
try:
    reader.read_into(sevens(len(data)), path)
except (iobench.IobenchError, RuntimeWarning) as error:
    print(error)
"""
    assert cause in run(text)


REAL_CUPY = """
class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

array, large = cupy.empty(len(data) // 4, "float32"), cupy.empty(1 << 30, "uint8")
for source in sources:
    for offered in array, OnlyDlpack(array):
        reader.read_into(offered, source)  # so that setting up does not give the work time to end
        with cupy.cuda.Stream(non_blocking=True) as stream:
            for _ in range(300):
                large.data.memset_async(9, large.nbytes, stream)
            array.data.memset_async(9, array.nbytes, stream)
            assert reader.read_into(offered, source) == len(data)
        stream.synchronize()
        assert array.get().tobytes() == data, (source, type(offered))
assert "not contiguous" in refusal(large[::2])
print("cupy")
"""

REAL_PYTORCH = """
import torch

def holds(tensor, expected):
    torch.cuda.synchronize()
    return tensor.cpu().numpy().tobytes() == expected

size, side = len(data), torch.cuda.Stream()
nines = torch.full((size,), 9, dtype=torch.uint8, device="cuda")
for source in sources:
    for place in {"device": "cuda"}, {"pin_memory": True}, {}:
        for dtype in torch.uint8, torch.float32, torch.bfloat16, torch.float8_e4m3fn:
            whole = torch.zeros(size + 32, dtype=torch.uint8, **place)
            before = current_context()
            assert reader.read_into(whole[16:-16].view(dtype), source) == size
            assert current_context() == before
            assert holds(whole, bytes(16) + data + bytes(16)), (source, place, dtype)
print("types")

for place, dtype in [
    ({"device": "cuda"}, torch.bfloat16),
    ({"device": "cuda"}, torch.float8_e4m3fn),
    ({"pin_memory": True}, torch.uint8),
]:
    whole = torch.zeros(size, dtype=torch.uint8, **place)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(200_000_000)
        whole.copy_(nines, non_blocking=True)
    reader.read_into(whole.view(dtype), path)
    assert holds(whole, data), ("work that was pending came after the read", place, dtype)
print("pending")

assert "requires gradients" in refusal(torch.zeros(size, device="cuda", requires_grad=True))
for dtype in torch.uint8, torch.float8_e4m3fn:
    assert "not contiguous" in refusal(nines.view(dtype)[::2])
    assert "the array only 10" in refusal(nines.view(dtype)[:10])
shared = torch.as_tensor(made := iobench.empty(size, "cuda"), device="cuda")
assert reader.read_into(made, path) == size and holds(shared, data)
print("refusals")
"""


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("library", "text", "printed"),
    [("cupy", REAL_CUPY, "cupy\n"), ("torch", REAL_PYTORCH, "types\npending\nrefusals\n")],
    ids=["cupy", "torch"],
)
def test_real_arrays_are_filled_after_their_pending_work(run, library, text, printed):
    needs.require(os.path.exists("/dev/nvidiactl") and importlib.util.find_spec("cupy"), needs.GPU)
    needs.require(importlib.util.find_spec(library), needs.PYTORCH)
    assert run(text) == printed
