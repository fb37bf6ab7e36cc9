"""The similarity service: second opinions from the verifiers."""
