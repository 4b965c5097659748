from findling.cli import progress as display
from findling.runtime.budget import Budget
from findling.runtime.progress import Progress


def test_the_command_shows_the_step_and_the_mean_loss(monkeypatch, capsys):
    monkeypatch.setattr(display, "_SECONDS_BETWEEN_LINES", 0)
    with display.showing_progress() as callback:
        budget = Budget(progress=Progress(callback))
        budget.report("Training", 0.1, step=1, loss=3.0)
        budget.report("Training", 0.2, step=2, loss=2.0)
        budget.report("Finishing", 0.9)
    _, second, last = capsys.readouterr().err.splitlines()
    assert second.startswith("Training: 20% at step 2, loss 2.500")
    assert "loss" not in last


def test_a_users_callback_gets_its_three_arguments():
    seen = []
    budget = Budget(progress=Progress(lambda activity, done, left: seen.append((activity, done))))
    budget.report("Training", 0.5, step=1, loss=3.0)
    assert seen == [("Training", 0.5)]
