"""Compiling a step into one loop."""

import logging
import platform
import re
import subprocess
import warnings
from collections.abc import Callable, Sequence

from torch import Tensor

from bounded_sde.sampling.polynomials import REPLACEMENTS

Kernel = Callable[..., list[Tensor]]
log = logging.getLogger(__name__)

OPTIONS = {
    "cpp.dynamic_threads": True,
    "cpp.enable_floating_point_contract_flag": "fast",
    "compile_threads": 1,  # one kernel: a pool of workers would only cost memory
    "max_fusion_size": 1024,
}


def fuse(step: Kernel, example: Sequence[Tensor]) -> Kernel:
    """`step` compiled for contiguous rows of any length above one, or `step` itself where that cannot be done.

    This is torch.compile's back end without its front end, whose guards cost more than a small step.
    """
    from torch import _guards, _inductor
    from torch._functorch import config
    from torch.fx.experimental.proxy_tensor import make_fx

    try:
        with warnings.catch_warnings(action="ignore"):
            trace = make_fx(lambda *rows: step(*rows), REPLACEMENTS, "symbolic", _allow_non_fake_inputs=True)
            graph = trace(*example)
            symbols = [node.meta["val"] for node in graph.graph.find_nodes(op="placeholder")]
            # Autograd's cache ignores the values of an equation's tensors.
            with (
                _guards.tracing(_guards.TracingContext(symbols[0].fake_mode)),
                config.patch(enable_autograd_cache=False),
            ):
                fused = _inductor.compile(graph, symbols, OPTIONS | _gcc_flags())
            fused(*example)
    except Exception as error:  # no C++ compiler, or a Python equation that branches on its data
        log.warning("running uncompiled, which is slower: %s", repr(error).partition("\\n")[0][:200])
        return step
    return fused


def _gcc_flags() -> dict[str, str]:
    """What GCC needs to be told on x86. `march` is the only setting that reaches its command line."""
    from torch._inductor import config, cpp_builder

    if platform.machine() != "x86_64" or config.cpp.march is not None or not cpp_builder.is_gcc():
        return {}
    # It keeps the source's order unless asked, so a step's long chains would run one after another.
    # Its generic model of a processor interleaves them better than that of AMD's does.
    flags = "native -fschedule-insns -fsched-pressure -mtune=generic"
    version = subprocess.check_output([cpp_builder.get_cpp_compiler(), "-dumpversion"], text=True)
    if int(re.split(r"\D", version)[0]) >= 12:
        # PyTorch loads integer vectors through memcpy. Copied in halves, each would stall the processor.
        flags += " -mmove-max=512 -mstore-max=512"
    return {"cpp.march": flags}
