# A W&B sweep: set the corpus below, run `wandb sweep` on this file, and then the `wandb agent` line that it prints.
method: bayes
run_cap: 30
metric:
  name: selected/val_uar  # never a test score
  goal: maximize
parameters:
  model.optimisation.encoder_lr: {distribution: log_uniform_values, min: 1.0e-5, max: 3.0e-4}
  model.optimisation.head_lr: {distribution: log_uniform_values, min: 3.0e-4, max: 3.0e-3}
  model.encoder.tuned_layers: {values: [1, 2, 4]}
  model.objectives.emotion.label_smoothing: {values: [0.0, 0.1, 0.2]}
command: [lightning, fit, --config=wav2vec_finetune, --data.train=ravdess, "${args}"]
