import pytest

from pipeline import retry


def attempts(errors, seconds):
    def action():
        if errors:
            raise errors.pop(0)
        return "done"

    return retry.retry(action, lambda error: isinstance(error, OSError), seconds, "The server")


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retry, "_PAUSE_SECONDS", 0.001)


def test_an_outage_is_waited_out_with_one_message(capsys):
    assert attempts([OSError(), OSError()], 60) == "done"
    assert capsys.readouterr().err.count("The server does not answer") == 1


@pytest.mark.parametrize(
    ("errors", "seconds"), [([ValueError()], 60), ([OSError()], 0), ([OSError()] * 100, 0.001)]
)
def test_another_error_or_the_deadline_ends_it(errors, seconds):
    with pytest.raises(type(errors[0])):
        attempts(errors, seconds)
