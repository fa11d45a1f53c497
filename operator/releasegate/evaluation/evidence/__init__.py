"""Read results, datasets and judge labels into the tables that the gates evaluate."""
