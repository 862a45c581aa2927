{{- /* Applies steps vkconf_next to vkconf_last. Deferrable constraints wait for the last. */ -}}
{{define "apply"}}
		IF vkconf_last > vkconf_next THEN SET CONSTRAINTS ALL DEFERRED; END IF;
		FOR vkconf_place IN vkconf_next..vkconf_last LOOP
			IF vkconf_change.vkconf_row <> vkconf_place THEN FETCH ABSOLUTE vkconf_place FROM vkconf_cases INTO vkconf_change; END IF;
			{{- if .CarryOver}}
			IF vkconf_change.vkconf_moves AND vkconf_change.vkconf_deletes THEN
				SELECT {{.FormerValues}} INTO vkconf_former FROM {{.Target}} WHERE {{.Matches}};
				vkconf_moved_to := CASE WHEN FOUND THEN vkconf_place + 1 END;
			ELSIF vkconf_change.vkconf_moves AND vkconf_moved_to = vkconf_place THEN
				{{.CarryOver}}
			END IF;
			{{- end}}
			SELECT {{.IsOlder}} AS older{{.StoredValues}} INTO vkconf_stored FROM {{.Target}} WHERE {{.Matches}};
			vkconf_exists := FOUND;
			vkconf_outcome := NULL;
			{{- if .IsHeld}}
			vkconf_held := vkconf_exists AND {{.IsHeld}};
			{{- end}}
			IF vkconf_stored.older
				{{- if .KeepStored}} OR vkconf_exists AND NOT vkconf_held AND NOT vkconf_change.vkconf_deletes{{end}}
				{{- if .OlderThanDeleted}} OR NOT vkconf_exists AND {{.OlderThanDeleted}}{{end}} THEN
				vkconf_outcome := 'outdated';
			ELSIF vkconf_change.vkconf_deletes THEN
				{{- if not .IsHeld}}
				IF vkconf_exists THEN
					DELETE FROM {{.Target}} WHERE {{.Matches}};
					IF NOT FOUND THEN vkconf_outcome := 'suppressed'; END IF;
				END IF;
				{{- end}}
				{{- if .NoteDeletion}}
				IF vkconf_outcome IS NULL THEN {{.NoteDeletion}}; END IF;
				{{- end}}
			{{- if .Unavailable}}
			ELSIF (NOT vkconf_exists OR vkconf_held OR vkconf_change.vkconf_moves) AND ({{.Unavailable}}) THEN
				RAISE SQLSTATE 'VK001';
			{{- end}}
			ELSIF vkconf_exists AND NOT vkconf_held THEN
				{{- if .Assignments}}
				UPDATE {{.Target}} SET {{.Assignments}} WHERE {{.Matches}} AND NOT {{.IsOlder}};
				IF NOT FOUND THEN vkconf_outcome := 'suppressed'; END IF;
				{{- end}}
			{{- if .IsHeld}}
			ELSIF vkconf_held THEN
				{{- if .Revive}}
				UPDATE {{.Target}} SET {{.Revive}} WHERE {{.Matches}};
				IF NOT FOUND THEN vkconf_outcome := 'suppressed'; END IF;
				{{- end}}
				IF vkconf_outcome IS NULL THEN {{.Unhold}}; END IF;
			{{- end}}
			ELSE
				{{.Insert}} VALUES ({{.Values}});
				IF NOT FOUND THEN vkconf_outcome := 'diverted'; END IF;
			END IF;
			{{- if .RowSecurity}}
			IF vkconf_outcome = 'suppressed' THEN RAISE SQLSTATE 'VK002'; END IF;
			{{- end}}
			IF vkconf_outcome IS NOT NULL AND NOT vkconf_trying THEN {{.NoteOutcome}}; END IF;
		END LOOP;
		IF vkconf_last > vkconf_next THEN SET CONSTRAINTS ALL IMMEDIATE; END IF;
{{- end -}}

DECLARE
		vkconf_change record; vkconf_stored record; vkconf_former record; vkconf_moved_to integer; vkconf_outcome text;
		vkconf_next integer := 1; vkconf_last integer; vkconf_split integer := 0; vkconf_retried integer := 0;
		vkconf_together boolean; vkconf_trying boolean; vkconf_exists boolean; vkconf_held boolean := false;
	BEGIN WHILE vkconf_next <= {{.Steps}} LOOP
		FETCH ABSOLUTE vkconf_next FROM vkconf_cases INTO vkconf_change;
		{{- /* A message goes as a whole, unless that has failed. */}}
		vkconf_together := vkconf_next > vkconf_split AND vkconf_change.vkconf_message_end > vkconf_change.vkconf_record_end;
		vkconf_last := CASE WHEN vkconf_together THEN vkconf_change.vkconf_message_end ELSE vkconf_change.vkconf_record_end END;
		vkconf_trying := vkconf_change.vkconf_try;
		IF vkconf_trying THEN BEGIN
		{{- template "apply" .}}
		{{.UndoTrial}}
			IF vkconf_together THEN
				vkconf_split := vkconf_last;
			{{- /* Only the whole error shows whether the row is the cause of these. */}}
			ELSIF SQLSTATE ~ {{.ConfigStates}} THEN
				RAISE;
			{{- /* Another session may have inserted the key since it was looked for. */}}
			ELSIF SQLSTATE = '23505' AND NOT vkconf_exists AND vkconf_retried < vkconf_next THEN
				vkconf_retried := vkconf_next;
			ELSE
				{{.NoteError}};
				vkconf_next := vkconf_last + 1;
			END IF;
			CONTINUE;
		END; END IF;
		vkconf_trying := false;
		{{- template "apply" .}}
		vkconf_next := vkconf_last + 1;
	END LOOP; END
