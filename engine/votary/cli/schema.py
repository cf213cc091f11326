import json
from typing import Annotated

import typer

from votary.errors import InputError
from votary.messages.codec import json_schemas

app = typer.Typer(add_completion=False)


@app.command()
def schema(
    message: Annotated[str | None, typer.Argument(help="One message type, such as vote.")] = None,
) -> None:
    """Print the JSON Schema of one message, or of them all by type."""
    schemas = json_schemas()
    if message is not None and message not in schemas:
        raise InputError(f"there is no message {message!r}; choose from {', '.join(schemas)}")
    print(json.dumps(schemas[message] if message else schemas, indent=2))
