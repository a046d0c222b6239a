"""Machine code for this processor, run on PyTorch's threads."""

import ctypes

import numpy as np
import torch
from llvmlite import binding, ir

binding.initialize_native_target()
binding.initialize_native_asmprinter()
_FEATURES = binding.get_host_cpu_features()
LANES = 16 if _FEATURES.get("avx512f") else 8 if _FEATURES.get("avx") else 4  # float32 numbers in a register

# A second pool of threads would have to fight PyTorch's for the cores, since those spin when idle.
_parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
_parallel.argtypes, _parallel.restype = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint), None


class Routine:
    """A compiled function of one array of 64-bit words. All threads run it, and it shares the work out itself."""

    def __init__(self, function: ir.Function):
        target = binding.Target.from_triple(binding.get_process_triple())
        machine = target.create_target_machine(binding.get_host_cpu_name(), _FEATURES.flatten(), jit=True)
        module = binding.parse_assembly(str(function.module))
        module.verify()
        self._engine = binding.create_mcjit_compiler(module, machine)  # owns the code
        self._engine.finalize_object()
        self._address = self._engine.get_function_address(function.name)

    def __call__(self, words: list[int], alone: bool) -> None:
        shared = np.array(words, np.int64)
        _parallel(self._address, shared.ctypes.data, 1 if alone else torch.get_num_threads(), 0)
