"""Errors that Python and compiled code raise alike.

Compiled code cannot format a message cheaply, so it passes a template and values.
"""


class InputError(ValueError):
    """An argument cannot be used. The message names it and the cause."""

    def __str__(self) -> str:
        template, *values = self.args
        return str(template).format(*values) if values else str(template)


class NonFiniteError(InputError):
    """An input holds NaN or infinity, at `row` and `column` of `argument`. Both count from 0.

    `column_name` is None unless the input is a frame.
    """

    def __init__(
        self, argument: str, row: int, column: int, column_name: str | None = None
    ) -> None:
        super().__init__(argument, row, column, column_name)
        self.argument, self.row, self.column, self.column_name = argument, row, column, column_name

    def __str__(self) -> str:
        column = self.column if self.column_name is None else quote_column(self.column_name)
        return f"{self.argument} holds NaN or infinity at row {self.row}, column {column}"


def quote_column(name: str) -> str:
    """A column's name as messages give it. pandas' default names are plain numbers."""
    return name if name.isdigit() else repr(name)
