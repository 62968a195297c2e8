halyard_script_test(tools_test tools_test.py)
