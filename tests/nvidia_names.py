"""Looks up each name that the GPU code uses in NVIDIA's real Python bindings: `nvidia_names.py LIBRARY FOLDER`.

The bindings link to native libraries that come with a driver or weigh gigabytes. Empty ones, made in FOLDER, let them
load. They run nothing: this proves that the names exist, and no more.
"""

import ast
import importlib.util
import re
import subprocess
import sys
from functools import reduce
from pathlib import Path

ROOT = Path(__file__).parents[1]
RTX_ONLY = {
    *("num_compute_capabilities", "set_compute_capability", "ComputeCapability", "IRuntimeCache"),
    *("REQUIRE_USER_ALLOCATION", "DynamicShapesKernelSpecializationStrategy", "create_runtime_cache"),
    *("set_runtime_cache", "dynamic_shapes_kernel_specialization_strategy"),
}
# For each file, the variables that hold the library ("") or one of its classes.
TENSORRT = {
    "engines/gpu/builder.py": {
        "trt": "",
        "builder": "Builder",
        "network": "INetworkDefinition",
        "parser": "OnnxParser",
        "parser.get_error(0)": "ParserError",
        "config": "IBuilderConfig",
        "pixels": "ITensor",
        "shapes": "IOptimizationProfile",
        "timing_cache": "ITimingCache",
    },
    "engines/gpu/tensorrt_runner.py": {
        "trt": "",
        "self._runtime": "Runtime",
        "self._engine": "ICudaEngine",
        "self._config": "IRuntimeConfig",
        "self._kernels": "IRuntimeCache",
        "context": "IExecutionContext",
    },
}
NVDEC = {
    "engines/gpu/toolkit.py": {"nvc": ""},
    "stream/nvdec.py": {
        "nvc": "",
        "self._nvc": "",
        "self._decoder": "PyNvDecoder",
        "packet": "PacketData",
        "frame": "DecodedFrame",
        "luma": "CAIMemoryView",
    },
}
CUDA = {
    "engines/gpu/toolkit.py": {"driver": "driver", "attributes": "driver.CUdevice_attribute", "nvml": "nvml"},
    "engines/gpu/graphs.py": {"driver": "driver"},
    "stream/nvdec.py": {"driver": "driver", "copy": "driver.CUDA_MEMCPY2D"},
}


def empty_libraries(extension, folder, names, symbols):
    listing = subprocess.check_output(["readelf", "--wide", "--dynamic", "--dyn-syms", extension], text=True)
    source = "".join(f"int {name}() {{ return 0; }}" for name in re.findall(rf" UND ({symbols})\b", listing))
    for name in re.findall(rf"\[({names}\S*)\]", listing):
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-xc", "-", "-o", f"{folder}/{name}"], input=source, text=True, check=True
        )


def missing(library, files, excused=()):
    for file, variables in files.items():
        unused = set(variables)
        for node in ast.walk(ast.parse((ROOT / file).read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "nvc.CreateDecoder" and "nvc" in variables:
                yield from (k.arg for k in node.keywords if f"{k.arg}: " not in library.CreateDecoder.__doc__)
            text = ast.unparse(node) if isinstance(node, ast.Attribute) else ""
            for variable in (name for name in variables if re.fullmatch(rf"{re.escape(name)}(\.\w+)+", text)):
                unused.discard(variable)
                path = (variables[variable] + text.removeprefix(variable)).strip(".").split(".")
                if (
                    not set(path) & set(excused)
                    and reduce(lambda at, name: getattr(at, name, None), path, library) is None
                ):
                    yield f"{file}: {text}"
        yield from (f"{file} no longer has {variable}" for variable in unused)


def main(name, folder):
    package = Path(importlib.util.find_spec(name).submodule_search_locations[0])
    if name == "tensorrt_bindings":
        empty_libraries(
            package / "tensorrt.so", folder, "libnv", r"\w+_INTERNAL|get\w*(?:Registry|Version)|initLibNv\w+"
        )
        lacking = [*missing(importlib.import_module(name), TENSORRT, RTX_ONLY)]
        lacking += missing(importlib.import_module("tensorrt_rtx"), TENSORRT)
    elif name == "PyNvVideoCodec":
        extension = max(package.glob("PyNvVideoCodec_*.so"))
        empty_libraries(extension, folder, "libcuda", r"cu[A-Z]\w+")
        spec = importlib.util.spec_from_file_location("_PyNvVideoCodec", extension)
        lacking = [*missing(importlib.util.module_from_spec(spec), NVDEC)]
    else:
        from cuda import bindings
        from cuda.bindings import driver, nvml  # noqa: F401

        lacking = [*missing(bindings, CUDA)]
    sys.exit("\n".join(lacking) or None)


if __name__ == "__main__":
    main(*sys.argv[1:])
