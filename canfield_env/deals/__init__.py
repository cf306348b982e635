"""Where deals come from: the train, validation and test streams, and deals files."""
