# What jobs need under `snakemake --sdm conda`. The versions are those of pins.txt, and come as
# wheels because conda-forge has no PyMaxflow.
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - annotated-types==0.9.0
      - h5py==3.16.0
      - huggingface-hub==2.9.0
      - imagecodecs==2027.1.1
      - mahotas==1.4.19
      - markdown-it-py==4.4.0
      - matplotlib==3.11.2
      - numba==0.68.1
      - numpy==2.5.5
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - opencv-contrib-python-headless==5.1.0.95
      - pandas==3.1.2
      - pillow==13.1.0
      - platformdirs==4.16.0
      - pydantic==2.14.4
      - pymaxflow==1.3.2
      - pyyaml==6.0.5
      - rich==15.0.0
      - safetensors==0.8.0
      - scikit-image==0.26.0
      - scikit-learn==1.10.0
      - scipy==1.18.1
      - threadpoolctl==3.8.0
      - tifffile==2027.1.1
