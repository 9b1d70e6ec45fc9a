"""From scheduled tir to LLVM IR. `pipeline` lists the stages in order."""
