"""The windows of `canfield play` and `canfield replay`."""
