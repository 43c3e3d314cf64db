"""Checks our declarations of NVIDIA's APIs against the toolkit's own headers."""

import re
import shutil
from pathlib import Path

import pytest

from support.command import check_output

ROOT = Path(__file__).parents[2]

PREAMBLE = """
#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <nvrtc.h>
#include "backends/gpu/cuda/api.h"
namespace ours = catamount::gpu::cuda;

// Enumerations pass as ints, and handles as pointers. Pointee types are compared recursively.
template <class Toolkit, class Declared> constexpr bool IsAbiCompatible() {
  if constexpr (std::is_pointer_v<Toolkit> != std::is_pointer_v<Declared>) return false;
  else if constexpr (!std::is_pointer_v<Declared>) return sizeof(Toolkit) == sizeof(Declared);
  else if constexpr (std::is_void_v<std::remove_pointer_t<Declared>>) return true;
  else return IsAbiCompatible<std::remove_pointer_t<Toolkit>, std::remove_pointer_t<Declared>>();
}
template <class Status, class... Toolkit, class... Declared>
constexpr bool MatchesSignature(Status (*)(Toolkit...), const ours::Function<Declared...>*) {
  return std::is_enum_v<Status> && (IsAbiCompatible<Toolkit, Declared>() && ...);
}
#define CHECK_OFFSET(T, field) static_assert(offsetof(T, field) == offsetof(ours::T, field));
CHECK_OFFSET(CUlaunchAttribute, value)
CHECK_OFFSET(CUlaunchConfig, sharedMemBytes)
CHECK_OFFSET(CUlaunchConfig, hStream)
CHECK_OFFSET(CUlaunchConfig, attrs)
CHECK_OFFSET(CUlaunchConfig, numAttrs)
"""


def test_every_constant_and_function_is_declared_as_the_toolkit_does(tmp_path):
    nvcc = shutil.which("nvcc")
    headers = Path(nvcc).resolve().parents[1] / "include" if nvcc else tmp_path
    if not (headers / "cudnn.h").exists():
        pytest.skip("the CUDA toolkit and cuDNN are not installed")
    text = (ROOT / "src/backends/gpu/cuda/api.h").read_text()
    checks = [f"int({name}) == ours::{name}" for name in re.findall(r"^  (CU\w+) = ", text, re.M)]
    renamed = ""  # A name that a header maps to its _v2 would load the obsolete function.
    for library, body in re.findall(r"struct (\w+) final : Api \{(.*?)\n\};", text, re.S):
        for name in re.findall(r"CUDA_FUNCTION\((\w+)", body):
            checks.append(f"MatchesSignature({name}, (decltype(ours::{library}::{name})*)nullptr)")
            renamed += f"#ifdef {name}\n#error {name} has a newer symbol\n#endif\n"
    assert len(checks) > 100
    source = tmp_path / "checks.cc"
    assertions = "".join(f"static_assert({check});\n" for check in checks)
    source.write_text(PREAMBLE + renamed + assertions)
    include_flags = [f"-I{directory}" for directory in (headers, ROOT / "src", ROOT / "include")]
    check_output("g++", "-std=c++20", "-fsyntax-only", *include_flags, source)
