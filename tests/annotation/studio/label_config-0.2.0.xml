<View style="display: flex; flex-direction: column; gap: 4px">
  <HyperText name="clip" value="$clip" inline="true" valueType="text" selectionEnabled="false"/>
  <View style="order: 1">
    <TextArea name="explanation" toName="clip" rows="2" maxSubmissions="1" editable="true"
              placeholder="Why? Your words teach the car. Tab leaves this box, then Ctrl+Enter submits."/>
  </View>
  <Text name="summary" value="$summary" selectionEnabled="false"/>
  <View style="opacity: 0.75; font-size: 0.9em">
    <Text name="why_flagged" value="Why you see this: $why_flagged" selectionEnabled="false"/>
  </View>
  <Choices name="verdict" toName="clip" choice="single" showInline="true" required="true"
           requiredMessage="Press 1 for good or 2 for bad.">
    <Choice value="good" hotkey="1"/>
    <Choice value="bad" hotkey="2"/>
  </Choices>
  <Choices name="category" toName="clip" choice="multiple" showInline="true">
    <Choice value="collision_risk" hotkey="3"/>
    <Choice value="out_of_lane" hotkey="4"/>
    <Choice value="environmental_anomaly" hotkey="5"/>
    <Choice value="other" hotkey="6"/>
  </Choices>
</View>
