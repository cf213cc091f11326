"""An agent for any OpenAI-compatible server."""
