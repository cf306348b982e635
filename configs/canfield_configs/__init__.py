"""The TOML recipe of every shipped agent, and an example of house rules."""
