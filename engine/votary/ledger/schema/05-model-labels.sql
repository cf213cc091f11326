-- `model_wrong` is for a model's verdict that was drawn for a person to check.
ALTER TABLE labels ADD COLUMN by_model INTEGER NOT NULL DEFAULT 0;
ALTER TABLE labels ADD COLUMN model_wrong INTEGER;
CREATE INDEX model_labels ON labels (domain, closed_at, by_model, model_wrong)
WHERE by_model OR model_wrong IS NOT NULL;
