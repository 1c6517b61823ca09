"""Ways to cut an image into regions."""

REGIONS = {
    "grid": "regionsvm.regions.geometry:Grid",
    "cells": "regionsvm.regions.geometry:Cells",
    "normalised_cuts": "regionsvm.regions.normalised_cuts:NormalisedCuts",
    "superpixels": "regionsvm.regions.superpixels:Superpixels",
    "objectness": "regionsvm.regions.objectness:Objectness",
}
