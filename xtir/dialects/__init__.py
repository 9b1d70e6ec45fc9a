"""The IR: ops, attributes, verifiers and syntax."""
