"""The JSON Schema of a result: python -m iobench.results.schema > docs/result.schema.json"""

import json

import msgspec

from iobench.results.model import FORMAT, Result


def text() -> str:
    generated = msgspec.json.schema(Result)
    result = generated["$defs"]["Result"]
    result["properties"]["format"] = {"const": FORMAT}
    result["properties"]["complete"] = {"type": "boolean"}  # the runs decide its default
    result["required"].insert(0, "format")
    document = {"$schema": "https://json-schema.org/draft/2020-12/schema", **generated}
    return json.dumps(document, indent=1, sort_keys=True)


if __name__ == "__main__":
    print(text())
