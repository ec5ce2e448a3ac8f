"""Treatments with named fields, tags for file names, deliveries, noise levels and reviews."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

# A recipe was a JSON list of these values in this order. Each is given with its default.
_RECIPE = {
    "noise": "auto",
    "engine": "pyramid",
    "model": None,
    "strength": 1.0,
    "format": "auto",
    "quality": None,
    "strip_metadata": False,
}


def upgrade() -> None:
    op.add_column("jobs", sa.Column("tag", sa.Text()))
    op.add_column("jobs", sa.Column("own_treatment", sa.JSON()))
    op.add_column("jobs", sa.Column("refused_sha256", sa.Text()))
    op.add_column("jobs", sa.Column("blocked", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("results", sa.Column("treatment", sa.JSON()))
    op.add_column(
        "results", sa.Column("published", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("results", sa.Column("level", sa.Double()))
    op.add_column("results", sa.Column("review", sa.JSON(), server_default="[]"))
    op.add_column(
        "results", sa.Column("in_review", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("results", sa.Column("removed_sha256", sa.Text()))
    op.add_column("results", sa.Column("removed", sa.Text()))
    _convert_recipes()
    op.drop_column("results", "recipe")
    is_in_review = sa.column("in_review").is_(sa.true())
    op.create_index(
        "ix_results_in_review",
        "results",
        ["job_id"],
        sqlite_where=is_in_review,
        postgresql_where=is_in_review,
    )


def _convert_recipes() -> None:
    """One update for each distinct recipe, of which even a large archive has only a few."""
    results = sa.table("results", sa.column("recipe", sa.Text), sa.column("treatment", sa.JSON))
    connection = op.get_bind()
    distinct = sa.select(results.c.recipe).where(results.c.recipe.is_not(None)).distinct()
    for recipe in connection.scalars(distinct).all():
        values = dict(zip(_RECIPE, json.loads(recipe), strict=True))
        treatment = {name: value for name, value in values.items() if value != _RECIPE[name]}
        connection.execute(
            results.update().where(results.c.recipe == recipe).values(treatment=treatment)
        )
