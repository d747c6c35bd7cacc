import inspect

import pytest

from tests.docs import reference

FUNCTIONS = {name: f for name, f in reference.public().items() if inspect.isfunction(f)}


@pytest.mark.parametrize("page", reference.PAGES)
def test_a_reference_page_is_current(page):
    written = (reference.DOCS / page).read_text(encoding="utf-8")
    # Versions of click break lines differently.
    assert written.split() == reference.PAGES[page]().split(), "run python -m tests.docs.reference"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_documents_its_arguments_result_errors_and_use(name):
    text, signature = inspect.getdoc(FUNCTIONS[name]), inspect.signature(FUNCTIONS[name])
    titles = ["Args:", "Raises:", "Example:"] + ["Returns:"] * (
        signature.return_annotation != "None"
    )
    assert [title for title in titles if title not in text] == []
    assert [parameter for parameter in signature.parameters if parameter not in text] == []
