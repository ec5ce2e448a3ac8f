"""Running the whole product on one host: the supervisor, doctor and demo."""
