"""Errors that Python and compiled code raise alike.

Compiled code cannot format a message cheaply, so it passes a template and values.
"""


class InputError(ValueError):
    """An argument cannot be used. The message names it and the cause."""

    def __str__(self) -> str:
        template, *values = self.args
        return str(template).format(*values) if values else str(template)


class NonFiniteError(ValueError):
    """An input holds NaN or infinity, at `row` and `column` of `argument`."""

    def __init__(self, argument: str, row: int, column: int) -> None:
        super().__init__(argument, row, column)
        self.argument, self.row, self.column = argument, row, column

    def __str__(self) -> str:
        return f"{self.argument} holds NaN or infinity at row {self.row}, column {self.column}"
