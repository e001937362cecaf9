import pytest


@pytest.fixture(autouse=True)
def _nobody_else_is_waiting(request):
    """A question that another test left on a shared hub would take the window's title."""
    for name in {"machine", "local"} & set(request.fixturenames):
        place = request.getfixturevalue(name)
        for each in place.library.sessions_everywhere():
            for view in each.sessions:
                if view.attention:
                    place.call("sessions_dismiss", uuid=view.uuid)
