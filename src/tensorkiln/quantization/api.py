def quantize() -> None:
    raise NotImplementedError
