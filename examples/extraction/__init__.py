"""Three extractors read invoices, and a person sees only the fields that are in doubt."""
