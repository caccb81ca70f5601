"""The read-only tools that `inferwatch mcp` gives to an assistant."""
