def connect() -> None:
    raise NotImplementedError
