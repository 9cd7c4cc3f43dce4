"""The API page, which docs/api.py writes from the docstrings."""

from synclab.lab.isolation import isolated
from tests.docs.manual import text_of


def generate():
    """The page's text, and the arguments without a description. It imports every framework."""
    from docs import api

    undescribed = []
    for entries in (*api.sections().values(), api.base_classes()):
        for name, public in entries.items():
            arguments = api.arguments_of(public)
            undescribed += [f"{name}({argument.name})" for argument in arguments if not argument.description]
    return api.page(), undescribed


def test_the_api_page_is_current_and_describes_every_argument():
    page, undescribed = isolated("tests.docs.test_api:generate")
    assert not undescribed, "Describe these in the Args section of their docstring."
    assert page == text_of("api"), "The docstrings have changed. Run: python docs/api.py"
