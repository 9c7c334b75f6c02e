# As wav2vec_finetune, and the embedding also predicts whichever of these further columns the corpus has.
model:
  encoder:
    checkpoint: facebook/wav2vec2-base-960h
    num_layers: 6
    tuned_layers: 2
  objectives:
    emotion:
      class_path: ssl_ser.objectives.Emotion
      init_args: {class_weights: true, label_smoothing: 0.1}
    arousal:
      class_path: ssl_ser.objectives.Dimension
      init_args: {column: arousal, weight: 0.5, optional: true}
    valence:
      class_path: ssl_ser.objectives.Dimension
      init_args: {column: valence, weight: 0.5, optional: true}
    rated_intensity:  # CREMA-D's raters
      class_path: ssl_ser.objectives.Dimension
      init_args: {column: rated_intensity, weight: 0.5, optional: true}
    sex:
      class_path: ssl_ser.objectives.Auxiliary
      init_args: {column: sex, weight: 0.2, optional: true}
    intensity:
      class_path: ssl_ser.objectives.Auxiliary
      init_args: {column: intensity, weight: 0.2, optional: true}
data:
  batch_seconds: 60
trainer:
  max_epochs: 15
