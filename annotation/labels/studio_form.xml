<View style="display: flex; flex-direction: column; gap: 4px">
  <!-- Label Studio's own counter is right only on the private server, which marks its pages. -->
  <Style>
    .place { opacity: 0.75; font-size: 0.9em; }
    .private-server .place, html:not(.private-server) .lsf-current-task__task-count { display: none; }
    .stray-keys:not(:focus-within) { position: absolute; opacity: 0; pointer-events: none; }
    .stray-keys:focus-within::before {
      content: "That was typed outside the explanation box. Check the verdict, then press Tab to enter the box.";
      color: #d4380d; font-weight: 600;
    }
  </Style>
  <!-- A letter typed outside the explanation box moves the focus into this field, where no key acts on the answer.
       It comes before the clip, which takes the focus, and the box follows the clip, so one Tab reaches the box
       from either. The styles show both last. -->
  <View className="stray-keys" style="order: 1">
    <Filter name="stray_keys" toName="nothing" hotkey="$letters" placeholder=""/>
    <Choices name="nothing" toName="clip"><View/></Choices>
  </View>
  <HyperText name="clip" value="$clip" inline="true" valueType="text" selectionEnabled="false"/>
  <View style="order: 2">
    <TextArea name="explanation" toName="clip" rows="2" maxSubmissions="1" editable="true" transcription="true"
              placeholder="Why? Your words teach the car. Tab enters and leaves this box, then Ctrl+Enter submits."/>
    <!-- Tab from a saved explanation would otherwise land on a checkbox, which swallows Ctrl+Enter. -->
    <HyperText name="way_out" value="&lt;div tabindex='0' style='outline:none'&gt;&lt;/div&gt;" inline="true"
               valueType="text" selectionEnabled="false"/>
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
$categories
  </Choices>
</View>
