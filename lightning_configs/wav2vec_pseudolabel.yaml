# Learn from unlabelled audio (--data.unlabelled or --data.target) through the surest guesses of an averaged teacher.
model:
  encoder:
    checkpoint: facebook/wav2vec2-base-960h
    num_layers: 8  # the top layers of this checkpoint serve speech recognition, not emotion
  augmentation:
    vector_noise: 0.5  # the model's view; the teacher sees the plain one
  objectives:
    emotion:
      class_path: ssl_ser.objectives.Emotion
      init_args: {label_smoothing: 0.1}
    pseudo_labels:
      class_path: ssl_ser.objectives.PseudoLabels
      init_args:
        align: speaker  # assumes that speakers have a similar mix of emotions; if not, use corpus
data:
  batch_seconds: 320  # half labelled, half unlabelled
  min_epoch_steps: 40  # so that few labels do not mean few steps
checkpoints:
  select: last  # validation cannot show gains on a target
trainer:
  max_epochs: 10
