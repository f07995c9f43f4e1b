from servers import azurite, minio, on_azurite, on_disk, on_minio, table

__all__ = ["azurite", "minio", "on_azurite", "on_disk", "on_minio", "table"]
