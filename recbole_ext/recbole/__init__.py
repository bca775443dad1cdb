"""The one package that meets RecBole's own configs, datasets, trainers and models."""
