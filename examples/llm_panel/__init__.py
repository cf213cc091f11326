"""Three small language models earn the right to decide. Run `python -m examples.llm_panel`."""
