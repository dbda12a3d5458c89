from viewaudit.resume import ResumeFile


class DiesAfter(ResumeFile):
    """Saves after this many steps, and then stops the training as Ctrl-C would."""

    def __init__(self, path, steps):
        super().__init__(path, every_seconds=0)
        self.steps_left = steps

    def save_if_due(self, state):
        self.steps_left -= 1
        if not self.steps_left:
            super().save_if_due(state)
            raise KeyboardInterrupt
