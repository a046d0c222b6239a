"""Long tables in parquet."""

from pathlib import Path

import pyarrow.parquet as pq

from bounded_sde.files.tracks.layouts import build_table, find_layout
from bounded_sde.files.tracks.settings import Settings
from bounded_sde.files.tracks.table import Table


def read(path: Path, settings: Settings) -> Table:
    with pq.ParquetFile(path, memory_map=True) as file:
        schema = file.schema_arrow
        layout = find_layout(schema.names, settings)
        data = file.read([schema.names[position] for position in layout.positions])
    metadata = schema.field(layout.roles["time"][0]).metadata or {}  # where Parcels keeps its CF units
    attributes = {key.decode(): value.decode() for key, value in metadata.items()}
    return build_table(layout, dict(zip(layout.positions, data.columns, strict=True)), settings, attributes)
