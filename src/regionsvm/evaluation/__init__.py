"""Average precision, model selection, uncertainty and localisation."""
