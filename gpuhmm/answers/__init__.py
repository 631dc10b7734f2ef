"""Tables, plots and the report, from a fit's stored draws. Nothing here samples a model."""
