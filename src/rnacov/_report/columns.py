"""The descriptions of the columns of the page's tables."""

from rnacov._core.schema import TableSchema

# The columns that label rows, or that a getter or the report adds to those of a schema.
_COMMON_DESCRIPTIONS = {
    "variable": "The name in var_names.",
    "symbol": "The symbol, or else the name.",
    "sample": "The name in obs_names.",
    "contrast": "What was compared.",
    "group": "The group, such as a cell type, that was analysed separately.",
    "discovery": "Whether adj_p_value is at most the report's level.",
    "flagged": "Whether any check flagged the sample.",
    "rank": "The position by score, from 1.",
    "n_groups": "The number of groups in which it was tested.",
    "median_component": "The median proportion of the variance in the mixed model.",
    "cis": "Whether the marker is near the gene.",
    "gene_chromosome": "The chromosome of the gene.",
    "gene_position": "The position of the gene.",
    "marker_chromosome": "The chromosome of the marker.",
    "marker_position": "The position of the marker.",
}


def describe_columns(schema: TableSchema, **overrides: str) -> dict[str, str]:
    """Map each column name to its description in `overrides`, in `schema` or among the common columns."""
    declared = {column.name: column.description.replace("`", "") for column in schema.columns}
    return declared | _COMMON_DESCRIPTIONS | overrides
