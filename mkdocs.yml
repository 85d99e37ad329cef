site_name: bayes-rt
theme: readthedocs
nav:
  - A first fit: index.md
  - Cookbook: cookbook.md
  - Your data: data.md
  - Formulas and priors: formulas.md
  - Families:
      - Poisson random walk: families/prw.md
      - Poisson counter: families/counter.md
      - Diffusion model: families/ddm.md
      - RTCON2 and its competitors: families/races.md
      - Signal detection: families/sdt.md
  - Inference and diagnostics: inference.md
  - Numerical accuracy: numerical-accuracy.md
  - Recovery, calibration and planning: studies.md
  - Checkpoints and clusters: long-runs.md
  - Coming from HSSM, HDDM or EMC2: coming-from.md
  - Reference: reference.md
  - Speed and validation: measurements.md
  - Architecture: architecture.md
