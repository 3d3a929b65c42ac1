"""What `use CATEGORY : NAME` stands for."""

TEMPLATES: dict[str, str] = {
    "role:personal": "",
    "role:centralmanager": "",
    "role:submit": "",
    "role:execute": "",
}


def body(category: str, name: str) -> str | None:
    return TEMPLATES.get(f"{category}:{name}".lower())
