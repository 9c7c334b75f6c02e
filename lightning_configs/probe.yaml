# The baseline: a ridge classifier on every layer of a frozen encoder, solved in closed form.
model:
  encoder:
    checkpoint: facebook/wav2vec2-base-960h
  layer_pooling: ssl_ser.models.layer_pooling.JoinedLayers
  objectives:
    emotion:
      class_path: ssl_ser.objectives.RidgeProbe
      init_args: {penalty: 0.3}
