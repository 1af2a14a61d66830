# From the top of the checkout: conda env create -f environment.yml
name: omicsrepro
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - -c constraints.txt
      - -e .[lab]
