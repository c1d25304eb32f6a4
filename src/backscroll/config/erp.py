"""`[erp]`: live, read-only tools."""

from backscroll.config.base import Table


class Erp(Table):
    def departments_named(self) -> set[str]:
        return set()
