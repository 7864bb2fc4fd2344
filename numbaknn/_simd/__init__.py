"""Vector code. Only `targets` knows an instruction set; the rest is portable LLVM IR."""
