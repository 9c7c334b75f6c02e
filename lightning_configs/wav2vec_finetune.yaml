# Tune the top layers of wav2vec2 on labelled speech. The frozen layers below them are computed once, and cached.
model:
  encoder:
    checkpoint: facebook/wav2vec2-base-960h
    num_layers: 6  # the top layers of this checkpoint serve speech recognition, not emotion
    tuned_layers: 2
  objectives:
    emotion:
      class_path: ssl_ser.objectives.Emotion
      init_args: {class_weights: true, label_smoothing: 0.1}
data:
  batch_seconds: 60
trainer:
  max_epochs: 15
